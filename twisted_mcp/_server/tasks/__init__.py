"""The Tasks extension: tool calls that outlast their request."""
