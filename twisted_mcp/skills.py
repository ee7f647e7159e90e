"""Folders of Agent Skills, served through the Skills extension. It needs the extra `skills`."""

from ._extensions.skills.toolset import skillsIn

__all__ = ["skillsIn"]
