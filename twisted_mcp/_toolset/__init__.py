"""What authors declare and handle: tools, resources, prompts and `Call`."""
