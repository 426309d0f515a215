"""Media types that both the detection of a file's type and model input must name."""

PDF = "application/pdf"
