"""What differs on macOS, against an imitation of it on Linux."""
