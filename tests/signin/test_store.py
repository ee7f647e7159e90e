"""What outlasts a process, and a change of secret."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from twisted_mcp._app.server import assemblerOf
from twisted_mcp._signin import tables
from twisted_mcp._signin.layout import html, page
from twisted_mcp.auth import signOut

from .world import Browser, Host, SignInCase

ANN = "ann@example.com"


class Keeping(SignInCase):
    def execute(self, statement, *values):
        with closing(sqlite3.connect(self.state / "sign-in.sqlite")) as database, database:
            return database.execute(statement, values).fetchall()

    def assertCannotStart(self, words, **changes):
        self.start(**changes)
        self.assertIn(words, self.logText())
        self.assertEqual(self.send("/sign-in/token", {}).status, 503)

    def test_rotating_the_secret_loses_nothing_and_retires_the_old_one(self):
        self.start(secrets=[])
        self.assertIn("Set TWISTED_MCP_SECRET", self.logText())
        tokens = (host := Host(self)).signIn()
        # A process that still has only the old one starts in between.
        for secrets in ([], ["old"], ["new", "old"], ["old"], ["new"]):
            self.start(secrets=secrets)
            self.assertEqual(self.nameOf(tokens), ANN)
            self.clock.advance(61)
            tokens = host.refresh(tokens)
        for secrets, remedy in [(["old"], "NEW,OLD"), ([], "set TWISTED_MCP_SECRET")]:
            self.logged.clear()
            self.assertCannotStart(remedy, secrets=secrets)
        self.start(secrets=["new"])
        self.assertEqual(self.nameOf(host.refresh(tokens)), ANN)

    def test_a_later_format_or_a_damaged_file_stops_the_start(self):
        self.start()
        self.execute("UPDATE records SET data = ?", '{"format": 2}')
        self.assertCannotStart("format 2")
        (self.state / "sign-in.sqlite").write_text("damaged" * 100)
        self.assertCannotStart("not a database")

    def test_the_first_format_still_opens(self):
        self.start()
        stored = json.loads(Path(__file__).with_name("format1.json").read_text())
        for row in stored["records"]:
            self.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", *row)
        self.start()
        self.assertEqual(self.nameOf(stored["tokens"]), ANN)
        self.assertEqual(self.nameOf(Host(self, stored["client"]).refresh(stored["tokens"])), ANN)

    def test_a_store_that_fails_is_no_reason_to_throw_a_login_away(self):
        self.start()
        tokens = (host := Host(self)).signIn()
        self.execute("ALTER TABLE records RENAME TO away")
        self.assertEqual([self.who(tokens), host.refresh(tokens)["status"]], [503, 503])
        self.execute("ALTER TABLE away RENAME TO records")
        self.assertEqual(self.nameOf(host.refresh(tokens)), ANN)

    def test_a_full_store_serves_those_who_are_in_and_drops_what_has_expired(self):
        self.patch(tables, "MAX_RECORDS", 1)
        self.start()
        tokens = (host := Host(self)).signIn()
        self.assertEqual(Browser(self, "bob").approve(host.url()).status, 503)
        self.assertEqual(self.nameOf(host.refresh(tokens)), ANN)
        self.clock.advance(31 * 86400)
        self.assertEqual(self.nameOf(host.signIn("bob")), "bob@example.com")


class PagesOfOtherFeatures(SignInCase):
    def setUp(self):
        super().setUp()
        self.start()
        self.posts, pages = [], assemblerOf(self.server).current().signIn.pages
        pages.add("notes", self.notes)
        ann = assemblerOf(self.server).current().signIn.tokens.verify
        ann = self.successResultOf(ann(Host(self).signIn()["access_token"]))
        self.link = self.successResultOf(pages.link("notes", ann, topic="a & b"))

    async def notes(self, visit):
        self.posts += [visit.form["text"]] if visit.isPost else []
        return page(
            visit.caller.name, html("{it}{field}", it=visit.query["topic"], field=visit.field)
        )

    def test_a_link_is_for_one_person_and_does_not_name_them(self):
        self.assertNotIn("ann", self.link.partition("for=")[0])
        self.assertPage(Browser(self).visit(self.link), 200, "a & b")
        self.assertPage(Browser(self, "bob").visit(self.link), 403, "for someone else")

    def test_a_form_is_for_one_browser_while_it_is_signed_in(self):
        browser, other = Browser(self), Browser(self)
        form = browser.visit(self.link)
        other.visit(self.link)
        self.assertPage(other.submit(form, self.link, text="other"), 403, "expired")
        self.assertPage(browser.open(self.link, {"text": "bare"}), 403, "expired")
        browser.submit(form, self.link, text="own")
        signOut(self.server, ANN)
        other.visit(self.link)
        self.assertPage(browser.submit(form, self.link, text="late"), 403, "expired")
        self.assertEqual(self.posts, ["own"])
