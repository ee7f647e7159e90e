"""Skills from a real FastMCP server. The conformance suite has those that were tampered with."""

import pytest
from pytest_twisted import ensureDeferred

from tests.support.programs import peer
from twisted_mcp.client import BadReply, spawn

SERVER = """
import sys
from fastmcp import FastMCP
from fastmcp.skills.provider import SkillsDirectoryProvider
FastMCP("skills", providers=[SkillsDirectoryProvider(sys.argv[1])]).run(show_banner=False)
"""
SKILL = b"---\r\nname: knots\r\ndescription: 'Tying: by hand'\r\n---\r\n\r\nOver, then under.\r\n"


@ensureDeferred
async def test_listedFilesAreReadAndCheckedAndOthersRefused(tmp_path):
    (tmp_path / "knots/art").mkdir(parents=True)
    (tmp_path / "knots/SKILL.md").write_bytes(SKILL)
    (tmp_path / "knots/art/bow.png").write_bytes(b"\x89PNG\xff")
    command = [peer("mcp2/bin/python"), "-c", SERVER, str(tmp_path)]
    options = {"env": {"FASTMCP_CHECK_FOR_UPDATES": "off"}, "probeTimeout": 30}
    async with await spawn(command, **options) as client:
        [skill] = await client.skills()
        assert (await client.readSkill(skill)).data == SKILL.decode()
        assert (await client.readSkill(skill, "art/bow.png")).data == b"\x89PNG\xff"
        with pytest.raises(ValueError, match="lists no file"):
            await client.readSkill(skill, "../other/SKILL.md")
        with pytest.raises(ValueError, match="dynamic"):
            await client.readSkill(skill | {"resources": "dynamic"})
        with pytest.raises(BadReply, match="frontmatter"):
            await client.readSkill(skill | {"frontmatter": {"name": "knots"}})
