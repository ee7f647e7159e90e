"""Skills as people save them. Every file is read with our client, which checks its digest."""

import os
import re
from contextlib import closing

import pytest
from twisted.logger import capturedLogs

from twisted_mcp.skills import skillsIn
from twisted_mcp.testing import connect

from .samples import BROKEN, DESCRIPTION, PLAIN, RESAVED, WRITTEN, save


def now(deferred):
    outcomes = []
    deferred.addBoth(outcomes.append)
    [outcome] = outcomes
    return outcome.raiseException() if hasattr(outcome, "raiseException") else outcome


def served(path, **options):
    """For the URI of each skill, its frontmatter and its files."""
    found = {}
    with closing(connect(skillsIn(path, **options))) as client:
        for skill in now(client.skills()):
            root = skill["uri"].removesuffix("SKILL.md")
            names = [file["uri"].removeprefix(root) for file in skill["resources"]]
            files = {name: now(client.readSkill(skill, name)).data for name in names}
            found[root] = skill["frontmatter"], files
    return found


def filesIn(path):
    return served(path)["skill://knots/"][1]


@pytest.mark.parametrize("name", RESAVED)
def test_how_a_file_was_saved_makes_no_difference(tmp_path, name):
    assert filesIn(save(tmp_path, {"knots/SKILL.md": RESAVED[name]})) == {"SKILL.md": PLAIN}


@pytest.mark.parametrize(
    "path", ["knots/skill.md", "knots/Skill.MD", "knots/SKILL.md.txt", "My Knots (1)/SKILL.md"]
)
def test_nor_does_what_it_was_called(tmp_path, path):
    assert filesIn(save(tmp_path, {path: PLAIN})) == {"SKILL.md": PLAIN}


@pytest.mark.parametrize("name", WRITTEN)
def test_frontmatter_means_what_its_author_did(tmp_path, name):
    text, fields = WRITTEN[name]
    frontmatter, files = served(save(tmp_path, {"knots/SKILL.md": text}))["skill://knots/"]
    assert frontmatter == {"name": "knots", "description": DESCRIPTION} | fields
    assert files["SKILL.md"].partition("\n---")[2] == text.partition("\n---")[2]


@pytest.mark.parametrize("name", ["comment", "folded", "list", "tools", "types", "no-body"])
def test_frontmatter_that_every_host_reads_is_not_rewritten(tmp_path, name):
    text = WRITTEN[name][0]
    assert filesIn(save(tmp_path, {"knots/SKILL.md": text})) == {"SKILL.md": text}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_skill_fails_with_its_file_and_line(tmp_path, name):
    text, line, reason = BROKEN[name]
    with pytest.raises(ValueError) as raised:
        skillsIn(save(tmp_path, {"knots/SKILL.md": text}))
    assert str(raised.value).startswith(f"{tmp_path}/knots/SKILL.md:{line}: ")
    assert reason in str(raised.value)


def test_every_broken_skill_is_named_at_once(tmp_path):
    with pytest.raises(ValueError, match=r"a/SKILL.md:1: .*\n.*c/SKILL.md:1: "):
        skillsIn(save(tmp_path, {"a/SKILL.md": "", "c/SKILL.md": ""}))


def test_a_broken_skill_costs_only_itself_and_is_logged(tmp_path, monkeypatch):
    def listdir(folder, real=os.listdir):
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied", str(folder))
        return real(folder)

    broken = {f"{name}/SKILL.md": text for name, (text, _, _) in BROKEN.items()}
    others = dict.fromkeys(["a/SKILL.md", "copy/SKILL.md", "locked/SKILL.md"], PLAIN)
    save(tmp_path, broken | others)
    monkeypatch.setattr(os, "listdir", listdir)
    with capturedLogs() as events:
        assert filesIn(tmp_path) == {"SKILL.md": PLAIN}
    problems = [each["problem"] for each in events if "problem" in each]
    named = [re.match(r"[^/:]+", each.removeprefix(f"{tmp_path}/"))[0] for each in problems]
    assert sorted(named) == sorted([*BROKEN, "copy", "locked"])
    assert f"{tmp_path}/copy: {tmp_path}/a is at skill://knots too" in "".join(problems)


def test_other_files_are_served_byte_for_byte(tmp_path):
    files = {"a.csv": "\ufeffa;b\r\n", "b.png": b"\x89PNG\xff", "c.txt": b"caf\xe9", "empty": ""}
    assert filesIn(save(tmp_path, {"SKILL.md": PLAIN, **files})) == {"SKILL.md": PLAIN, **files}


def test_a_file_is_found_by_its_name_as_typed(tmp_path):
    save(tmp_path, {"SKILL.md": PLAIN, "my cafe\u0301 {1}#?.md": "x"})
    with closing(connect(skillsIn(tmp_path / "SKILL.md"))) as client:
        [skill] = now(client.skills())
        found = now(client.readSkill(skill, "my café {1}#?.md"))
        assert now(client.readSkill(skill, "./my café {1}#?.md")) == found
    assert (found.uri, found.data) == ("skill://knots/my%20caf%C3%A9%20%7B1%7D%23%3F.md", "x")


def test_secrets_and_litter_are_left_out_and_examples_kept(tmp_path):
    kept = ["SKILL.md", ".env.example", "app/.gitignore"]
    left = [".env", ".env.local", ".git/config", ".DS_Store", "._SKILL.md", "SKILL.md~"]
    left += ["Thumbs.db", "scripts/__pycache__/a.pyc", "._.env.example"]
    assert set(filesIn(save(tmp_path, dict.fromkeys(kept + left, PLAIN)))) == set(kept)


def test_groups_and_the_prefix_are_in_the_uri(tmp_path):
    save(tmp_path, {"at sea/knots/SKILL.md": PLAIN, "land/knots/SKILL.md": PLAIN, "README.md": ""})
    uris = ["skill://acme/at%20sea/knots/", "skill://acme/land/knots/"]
    assert list(served(tmp_path, uri="skill://acme")) == uris


def test_other_folders_among_skills_do_no_harm(tmp_path):
    files = {"knots/SKILL.md": PLAIN, "skill.md/notes": ""}
    files |= {"lost+found/1/SKILL.md": "", ".old/knots/SKILL.md": ""}
    assert list(served(save(tmp_path, files))) == ["skill://knots/"]


def test_a_nested_skill_is_its_own_and_part_of_the_outer_one(tmp_path):
    inner, blank = PLAIN.replace("knots", "loops"), "---\nname: {{name}}\n---\n"
    files = {"SKILL.md": PLAIN, "loops/SKILL.md": inner, "loops/a": "", "new/SKILL.md": blank}
    assert {uri: each[1] for uri, each in served(save(tmp_path, files)).items()} == {
        "skill://knots/": files,
        "skill://knots/loops/": {"SKILL.md": inner, "a": ""},
    }


def test_links_to_skills_and_to_shared_files_are_followed(tmp_path):
    save(tmp_path, {"store/knots/SKILL.md": PLAIN, "skills/LICENSE": "MIT"})
    (tmp_path / "skills/knots").symlink_to(tmp_path / "store/knots")
    (tmp_path / "skills/again").symlink_to(tmp_path / "skills")
    (tmp_path / "store/knots/LICENSE").symlink_to(tmp_path / "skills/LICENSE")
    os.mkfifo(tmp_path / "store/knots/pipe")
    assert filesIn(tmp_path / "skills") == {"SKILL.md": PLAIN, "LICENSE": "MIT"}


def test_a_kubernetes_volume_is_a_skill(tmp_path):
    save(tmp_path, {"..2026_01_05/SKILL.md": PLAIN})
    (tmp_path / "..data").symlink_to("..2026_01_05")
    (tmp_path / "SKILL.md").symlink_to("..data/SKILL.md")
    assert filesIn(tmp_path) == {"SKILL.md": PLAIN}


@pytest.mark.parametrize("target", ["../../secret", ".env", "missing", ".", "link"])
def test_other_links_are_refused(tmp_path, target):
    save(tmp_path, {"skills/knots/SKILL.md": PLAIN, "skills/knots/.env": "", "secret": ""})
    (tmp_path / "skills/knots/link").symlink_to(target)
    with pytest.raises(ValueError, match="knots/link: this link leads"):
        skillsIn(tmp_path / "skills")


def test_a_skill_may_reach_the_limits_and_not_pass_them(tmp_path):
    save(tmp_path, {"SKILL.md": PLAIN} | dict.fromkeys(map(str, range(511)), ""))
    os.truncate(tmp_path / "0", 2**24 - len(PLAIN))
    skillsIn(tmp_path)
    with pytest.raises(ValueError, match="at most 16777216 bytes, not 16777217"):
        skillsIn(save(tmp_path, {"1": "x"}))
    with pytest.raises(ValueError, match="at most 512 files"):
        skillsIn(save(tmp_path, {"1": "", "more": ""}))


def test_mistakes_in_the_call_are_named(tmp_path):
    with pytest.raises(ValueError, match="is not a folder"):
        skillsIn(tmp_path / "missing")
    with pytest.raises(ValueError, match="has no skill"):
        skillsIn(tmp_path)
    with pytest.raises(ValueError, match="uri must be like"):
        skillsIn(tmp_path, uri="acme")
