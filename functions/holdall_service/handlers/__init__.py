"""One thin module per Lambda function: decode, call, encode."""
