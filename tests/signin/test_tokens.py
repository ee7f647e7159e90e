"""Codes and tokens: whose they are, how long they last, and what a repeat does."""

from twisted_mcp._signin import tokens as ourTokens

from ..http.memory import onBothFronts
from .provider import challengeOf
from .world import ORIGIN, Host, SignInCase

ANN = "ann@example.com"


class Tokens(SignInCase):
    def setUp(self):
        super().setUp()
        self.start()
        self.host = Host(self)

    def assertEnded(self, answer):
        self.assertEqual((answer["status"], answer.get("error")), (400, "invalid_grant"))

    def test_a_code_needs_its_client_its_verifier_and_its_address(self):
        code = self.host.code()
        for changes in [
            *({"code_verifier": ""}, {"code_verifier": "é" * 43}, {"client_id": Host(self).id}),
            {"redirect_uri": "https://host.example.org/other"},
        ]:
            self.assertEnded(self.host.redeem(code, **changes))
        self.assertEqual(self.host.redeem(code, resource=ORIGIN)["error"], "invalid_target")
        self.assertEqual(self.nameOf(self.host.redeem(code)), ANN)

    def test_a_code_lasts_five_minutes_and_its_second_use_ends_the_login(self):
        late, code = self.host.code(), self.host.code()
        tokens = self.host.redeem(code)
        for _ in range(2):
            self.assertEnded(self.host.redeem(code))
        self.assertEqual(self.who(tokens), 401)
        self.clock.advance(301)
        self.assertEnded(self.host.redeem(late))

    def test_the_log_says_why_a_host_must_sign_in_again_and_has_no_token(self):
        tokens, idle = self.host.signIn(), self.host.signIn()
        self.start(allow="bob@example.com")
        self.assertEqual(self.who(tokens), 401)
        self.assertIn("has been signed out or is no longer allowed", self.logText())
        self.assertEnded(self.host.refresh(tokens))
        self.assertIn("A host's login was refused: the login has ended", self.logText())
        self.clock.advance(3600)
        self.assertEqual(self.who(idle), 401)
        self.assertIn(f"has expired, or is not from our logins for {ORIGIN}", self.logText())
        for kind in ("access_token", "refresh_token"):
            self.assertNotIn(tokens[kind], self.logText())

    def test_other_grants_are_refused(self):
        refusal = self.host.post("token", grant_type="client_credentials")
        self.assertEqual(refusal["error"], "unsupported_grant_type")
        for form in ({}, {"grant_type": "refresh_token"}, {"grant_type": "authorization_code"}):
            self.assertEqual(self.host.post("token", **form)["error"], "invalid_request")

    def test_each_repeat_of_a_refresh_gets_a_pair_that_goes_on_working(self):
        first, pairs = self.host.signIn(), []
        self.clock.advance(3000)
        for _ in range(5):
            pairs.append(self.host.refresh(first))
            self.clock.advance(29)
        self.assertEqual(len({each["refresh_token"] for each in [first, *pairs]}), 6)
        self.assertEqual([self.nameOf(each) for each in pairs], [ANN] * 5)
        for each in pairs:
            self.clock.advance(3000)
            self.assertEqual(self.nameOf(self.host.refresh(each)), ANN)

    def test_a_burst_past_the_limit_still_gets_pairs_and_the_latest_work(self):
        self.patch(ourTokens, "MAX_LIVE", 8)
        first = self.host.signIn()
        pairs = [self.host.refresh(first) for _ in range(12)]
        self.assertEqual({each["status"] for each in pairs}, {200})
        self.assertEqual(self.nameOf(self.host.refresh(pairs[-1])), ANN)

    def test_a_burst_does_not_hide_that_a_token_was_stolen(self):
        self.patch(ourTokens, "MAX_LIVE", 8)
        first = self.host.signIn()
        thiefs = [self.host.refresh(first) for _ in range(12)][-1]
        self.clock.advance(121)
        thiefs = self.host.refresh(thiefs)
        self.assertEnded(self.host.refresh(first))
        self.assertEqual(self.who(thiefs), 401)

    def test_a_code_needs_a_verifier_whatever_its_challenge(self):
        code = self.host.code(code_challenge=challengeOf(""))
        self.assertEnded(self.host.redeem(code, code_verifier=""))

    def test_reuse_after_two_minutes_ends_that_login_alone(self):
        first, other = self.host.signIn(), self.host.signIn()
        self.host.refresh(first)
        self.clock.advance(100)
        second = self.host.refresh(first)
        self.clock.advance(21)
        self.assertEnded(self.host.refresh(first))
        self.assertEnded(self.host.refresh(second))
        self.assertEqual([self.nameOf(second), self.nameOf(other)], [401, ANN])

    def test_refreshes_that_come_together_ask_the_provider_once(self):
        for idle in (3000, 3 * 86400):
            self.checkRefreshesTogether(idle)

    def checkRefreshesTogether(self, idle):
        tokens = self.host.signIn()
        self.clock.advance(idle)
        self.web.asked, self.web.held = [], []
        form = {"grant_type": "refresh_token", "client_id": self.host.id}
        form["refresh_token"] = tokens["refresh_token"]
        responses = [self.send("/sign-in/token", form) for _ in range(4)]
        # The provider's new token must be kept, though nobody is left to hear of ours.
        responses.pop(0).disconnect()
        self.web.release()
        self.wait(1)
        self.assertEqual([each.status for each in responses], [200] * 3)
        self.assertEqual(self.web.asked.count(self.provider.tokens), 1)
        self.clock.advance(61)
        self.assertEqual(self.nameOf(self.host.refresh(tokens)), ANN)

    def test_another_client_can_neither_use_nor_end_a_login(self):
        tokens, other = self.host.signIn(), Host(self)
        self.assertEnded(other.refresh(tokens))
        self.assertEnded(other.post("revoke", token=tokens["refresh_token"]))
        self.assertEqual(self.nameOf(self.host.refresh(tokens)), ANN)

    def test_revoking_either_token_ends_the_login(self):
        for kind in ("access_token", "refresh_token"):
            tokens = self.host.signIn()
            self.assertEqual(self.host.post("revoke", token=tokens[kind])["status"], 200)
            self.assertEqual(self.who(tokens), 401)
            self.assertEnded(self.host.refresh(tokens))
        self.assertEqual(self.host.post("revoke", token="unknown")["status"], 200)

    def test_nothing_passes_for_a_token_of_another_kind(self):
        tokens, code = self.host.signIn(), self.host.code()
        access, refresh = tokens["access_token"], tokens["refresh_token"]
        others = [code, self.host.id, *self.provider.issued, f"{access}=", access[:-1], "é"]
        for each in [refresh, *others]:
            self.assertEqual(self.who({"access_token": each}), 401)
        for each in [access, *others]:
            self.assertEnded(self.host.refresh({"refresh_token": each}))

    def test_no_token_is_in_the_log_or_the_file_and_none_of_the_providers_is_given_out(self):
        tokens = self.host.refresh(self.host.signIn())
        stored = b"".join(each.read_bytes() for each in self.state.iterdir()).decode("latin-1")
        for each in [*self.provider.issued, tokens["access_token"], tokens["refresh_token"]]:
            self.assertNotIn(each, stored + self.logText())
        self.assertNotIn("example.com", stored)
        self.assertNotIn("provider-", str(tokens))

    def test_a_token_is_for_one_resource_and_one_provider(self):
        tokens = self.host.signIn()
        self.start(resource=f"{ORIGIN}/other")
        self.assertEqual(self.who(tokens), 401)
        self.provider.setting, self.web.asked = "github", []
        self.clock.advance(100)
        self.start()
        self.assertEqual(self.who(tokens), 401)
        self.assertEnded(self.host.refresh(tokens))
        self.assertEqual(self.web.asked, [])

    def test_its_lifetime_is_our_own_whatever_the_providers_is(self):
        for theirs in (None, 0, 5, 10**9):
            self.provider.changes = {"expires_in": theirs}
            tokens = self.host.signIn()
            self.assertEqual(tokens["expires_in"], 3300)
            self.clock.advance(3299)
            self.assertEqual(self.nameOf(tokens), ANN)
            self.clock.advance(1)
            self.assertEqual(self.who(tokens), 401)

    def test_a_login_lasts_while_it_is_used_within_thirty_days(self):
        tokens = self.host.signIn()
        for _ in range(3):
            self.clock.advance(29 * 86400)
            tokens = self.host.refresh(tokens)
        self.clock.advance(31 * 86400)
        self.assertEnded(self.host.refresh(tokens))

    def test_a_person_with_too_many_logins_loses_only_their_own_idlest(self):
        self.patch(ourTokens, "MAX_LOGINS", 3)
        bobs, anns = self.host.signIn("bob"), []
        for _ in range(4):
            anns.append(self.host.signIn())
            self.clock.advance(1)
            self.host.refresh(anns[0])
        names = [self.nameOf(each) for each in [bobs, *anns]]
        self.assertEqual(names, ["bob@example.com", ANN, 401, ANN, ANN])


@onBothFronts
class Streams(SignInCase):
    def test_an_open_stream_ends_with_its_login(self):
        self.start()
        tokens = (host := Host(self)).signIn()
        stream = self.clientWith(tokens).listen()
        self.wait(60)
        self.assertFalse(stream.closed)
        host.post("revoke", token=tokens["access_token"])
        self.wait(31)
        self.assertTrue(stream.closed)
