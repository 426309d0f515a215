"""Running the stack of `template.yaml`: deploying it to AWS, or running it on this machine (`local`)."""
