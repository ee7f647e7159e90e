"""Who gets in at each provider, as whom, with which scopes, and until when."""

from joserfc import jwk

from twisted_mcp import Call, Toolset
from twisted_mcp._gateway.state import placeOf
from twisted_mcp.auth import signOut

from .provider import CLIENT, GitHub, Google
from .world import Browser, Host, SignInCase

ANN = "ann@example.com"


class PeopleCase(SignInCase):
    def outcome(self, person="ann"):
        """The name under which they get in, or the status of the page that they end at."""
        host = Host(self)
        back = Browser(self, person).approve(host.url())
        return self.nameOf(host.signIn(person)) if back.status == 303 else back.status

    def checkLeaving(self, leave):
        """Gone at the next refresh, and with that goes the access token of their other login."""
        host = Host(self)
        tokens = host.signIn()
        for _ in range(2):
            self.clock.advance(86400)
            tokens = host.refresh(tokens)
        other = host.signIn()
        self.assertEqual(self.who(tokens), self.who(other))
        leave()
        self.clock.advance(60)
        self.assertEqual(host.refresh(tokens).get("error"), "invalid_grant")
        self.assertEqual(self.who(other), 401)


class AtAnyIssuer(PeopleCase):
    def test_only_a_vouched_address_that_matches_whole_gets_in(self):
        self.start(allow=[" *@Example.COM ", "kim@other.org", "*@*.corp.org"])
        for address, isVerified, expected in [
            ("Ann@EXAMPLE.com", True, ANN),
            (ANN, "true", ANN),
            ("a@x.corp.org", True, "a@x.corp.org"),
            *((ANN, each, 403) for each in (False, "false", None)),
            *((each, True, 403) for each in ("a@badexample.com", "a@example.com.org", None)),
            *((each, True, 403) for each in ("a@sub.example.com", "a@b.org@example.com")),
            *((each, True, 403) for each in ("\u212aim@other.org", "a@corp.org", "a@examplexcom")),
        ]:
            self.provider.accounts["ann"] = {"email": address, "email_verified": isVerified}
            self.assertEqual(self.outcome(), expected, address)

    def test_whoever_is_not_allowed_is_told_as_whom_they_came(self):
        self.start(allow="bob@example.com")
        page = Browser(self).approve(Host(self).url())
        self.assertPage(page, 403, "signed in at login.example.com as ann@example.com")
        self.assertPage(page, 403, "callback?error=access_denied")

    def test_the_log_tells_an_unverified_address_from_one_that_is_not_allowed(self):
        self.start(allow="bob@example.com")
        self.outcome()
        self.assertIn(f'vouches for the addresses "{ANN}"', self.logText())
        self.provider.accounts["ann"] = {"email": ANN}
        self.outcome()
        self.assertIn("vouches for no address; an OpenID issuer must send", self.logText())

    def test_the_log_names_the_scopes_that_nobody_is_granted(self):
        guarded = Toolset("guarded")

        @guarded.tool(scopes=["use", "admin", "read", "write"])
        def change() -> None:
            pass

        rules = {"scopes": "use", "scopeImplies": {"admin": "read"}}
        self.start(guarded, grants={"admin": ANN, "write": ANN}, **rules)
        self.assertNotIn("Nobody who signs in", self.logText())
        self.start(guarded, grants={"admin": ANN, "wirte": ANN}, **rules)
        self.assertIn('Nobody who signs in is granted the scopes "write",', self.logText())

    def test_the_log_says_when_the_provider_cannot_be_asked_again(self):
        self.start()
        self.outcome()
        self.assertNotIn("no refresh token", self.logText())
        self.provider.changes = {"refresh_token": None}
        self.assertEqual(self.outcome(), ANN)
        self.assertIn("The provider gave no refresh token", self.logText())

    def test_the_address_may_be_only_at_userinfo_which_must_be_of_the_same_subject(self):
        self.start()
        self.provider.claims = {"email": None, "email_verified": None}
        self.assertEqual(self.outcome(), ANN)
        self.provider.claims["sub"] = "bob"
        self.assertEqual(self.outcome(), 502)

    def test_an_id_token_is_checked(self):
        self.start()
        for claim, value in [
            *(("iss", "https://other.example.com"), ("aud", "other"), ("azp", "other")),
            ("aud", [CLIENT, "other"]),
            *(("exp", 1), ("exp", None), ("nonce", "other"), ("nonce", None)),
        ]:
            self.provider.claims = {claim: value}
            self.assertEqual(self.outcome(), 502)
            self.assertIn(f"a wrong {claim}", self.logText())
            self.clock.advance(60)
        for claims in ({"aud": [CLIENT]}, {"aud": [CLIENT, "other"], "azp": CLIENT}):
            self.provider.claims = claims
            self.assertEqual(self.outcome(), ANN)
        self.provider.claims, self.provider.key = {}, jwk.generate_key("EC", "P-256")
        self.assertEqual(self.outcome(), 502)
        self.provider.changes = {"id_token": None}
        self.assertEqual(self.outcome(), 502)

    def test_the_callback_must_name_the_issuer_that_was_promised(self):
        self.start()
        browser = Browser(self)
        back = browser.fromProvider(browser.submit(browser.open(Host(self).url()), choice="allow"))
        for changed in (f"{back}%2F", back.partition("&iss=")[0]):
            self.assertPage(browser.open(changed), 502, "did not work")
        self.assertNotIn(self.provider.tokens, self.web.asked)

    def test_metadata_of_another_issuer_or_with_plain_endpoints_is_refused(self):
        self.start()
        good = self.provider.metadata
        for member in ("issuer", "token_endpoint", "userinfo_endpoint"):
            self.provider.metadata = good | {member: "http://localhost/other"}
            self.assertEqual(Browser(self).open(Host(self).url()).status, 502)

    def test_entra_vouches_by_its_own_claim_and_is_not_made_to_prompt(self):
        self.provider.metadata["cloud_instance_name"] = "microsoftonline.com"
        self.start(allow=["*@example.com", "group:Shop.User"])
        for claims, expected in [
            ({}, 403),
            ({"xms_edov": True}, ANN),
            ({"roles": ["Shop.User"]}, "https://login.example.com#ann"),
        ]:
            self.provider.accounts["ann"] = {"email": ANN, **claims}
            self.assertEqual(self.outcome(), expected)
        self.assertNotIn("prompt", self.provider.asked)

    def test_scopes_are_those_that_were_asked_for_and_are_granted(self):
        self.provider.accounts["bob"]["groups"] = ["Editors"]
        grants = {"admin": ANN, "write": ["group:editors"]}
        self.start(grants=grants, scopes="use", scopeImplies={"admin": "read write"})
        host = Host(self)
        for person, asked, expected in [
            ("ann", None, "admin read use write"),
            ("ann", "offline_access", "admin read use write"),
            ("ann", "read other", "read use"),
            ("bob", None, "use write"),
            ("bob", "admin", "use"),
        ]:
            tokens = host.signIn(person, scope=asked)
            self.assertEqual((tokens["scope"], self.who(tokens)[2]), (expected, expected.split()))
        self.assertEqual(
            host.refresh(host.signIn(scope="read"), scope="admin")["scope"], "read use"
        )
        self.assertEqual(host.refresh(host.signIn(), scope="read")["scope"], "read use")

    def test_a_token_has_what_its_scopes_imply(self):
        self.start(
            grants={"admin": ANN}, scopes="use", scopeImplies={"admin": "read", "use": "see"}
        )
        host = Host(self)
        self.assertEqual(self.who(host.signIn(scope="use"))[2], ["see", "use"])
        narrowed = host.refresh(host.signIn(), scope="admin")
        self.assertEqual(self.who(narrowed)[2], ["admin", "read", "see", "use"])

    def test_a_space_makes_another_address_or_group(self):
        self.start(allow=[ANN, "group:staff"])
        for claims in ({"email": f"\u2003{ANN}", "email_verified": True}, {"groups": ["staff "]}):
            self.provider.accounts["ann"] = claims
            self.assertEqual(self.outcome(), 403)

    def test_a_refusal_in_any_words_ends_access_unless_it_is_about_our_client(self):
        self.start()
        host = Host(self)
        for status, error, expected in [
            # Entra's, Google's and Dex's.
            *((400, "interaction_required", 400), (400, "consent_required", 400)),
            *((400, "admin_policy_enforced", 400), (400, "invalid_request", 400)),
            *((401, "invalid_client", 200), (401, "access_denied", 200)),
            *((400, "temporarily_unavailable", 200), (403, None, 200)),
        ]:
            self.web.documents.clear()
            tokens = host.signIn()
            self.web.documents[self.provider.tokens] = status, {"error": error}
            self.clock.advance(3000)
            self.assertEqual(host.refresh(tokens)["status"], expected, error)

    def test_new_rules_hold_from_the_restart(self):
        self.start(grants={"admin": ANN})
        ann, bob = map((host := Host(self)).signIn, ("ann", "bob"))
        self.start(allow=ANN)
        self.assertEqual((self.who(ann)[::2], self.who(bob)), ([ANN, []], 401))
        self.assertEqual(host.refresh(bob)["error"], "invalid_grant")

    def test_a_closed_account_loses_access(self):
        self.start()
        self.checkLeaving(lambda: self.provider.accounts.pop("ann"))

    def test_leaving_the_group_loses_access(self):
        self.provider.accounts["ann"]["groups"] = groups = ["staff"]
        self.start(allow="group:staff")
        self.checkLeaving(groups.clear)

    def test_an_outage_of_the_provider_is_borne_for_a_day_and_loses_no_login(self):
        self.start()
        tokens = (host := Host(self)).signIn()
        self.web.isAway = True
        self.clock.advance(22 * 3600)
        self.assertEqual(self.nameOf(tokens := host.refresh(tokens)), ANN)
        self.clock.advance(3600)
        self.assertEqual(host.refresh(tokens)["status"], 503)
        self.web.isAway = False
        self.clock.advance(600)
        self.assertEqual(self.nameOf(host.refresh(tokens)), ANN)

    def test_where_the_provider_cannot_be_asked_again_a_login_lasts_under_a_day(self):
        self.provider.metadata["scopes_supported"] = ["openid", "email"]
        self.start()
        tokens = (host := Host(self)).signIn()
        self.clock.advance(22 * 3600)
        self.assertEqual(self.nameOf(tokens := host.refresh(tokens)), ANN)
        self.clock.advance(3600)
        self.assertEqual(host.refresh(tokens)["error"], "invalid_grant")

    def test_an_operator_ends_a_persons_logins_at_once(self):
        self.start()
        host = Host(self)
        anns, bob, code = [host.signIn(), host.signIn()], host.signIn("bob"), host.code()
        self.assertEqual(self.successResultOf(signOut(self.server, " Ann@example.com")), 3)
        self.assertEqual(self.nameOf(host.signIn()), ANN)
        self.assertEqual(list(map(self.nameOf, [*anns, bob])), [401, 401, "bob@example.com"])
        self.assertEqual([host.refresh(anns[0])["status"], host.redeem(code)["status"]], [400] * 2)

    def test_what_is_stored_stays_with_the_account_when_its_address_passes_to_another(self):
        kept = Toolset("kept")

        @kept.tool(task="required")
        def work(call: Call) -> str:
            return call.caller.name

        @kept.tool
        def place(call: Call) -> str:
            return str(placeOf(self.state, call.caller, "files"))

        def asker(tokens):
            client = self.clientWith(tokens)
            client.capabilities = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
            client.capabilities["elicitation"] = {"form": {}}
            return client

        self.start(kept)
        first = (host := Host(self)).signIn()
        task, folder = asker(first).call("work").result["taskId"], asker(first).call("place").text
        session, asked = self.clientWith(first).initialize(), asker(first).call("confirm").result
        answers = {key: {"action": "accept", "content": {}} for key in asked["inputRequests"]}
        retry = {"name": "confirm", "arguments": {}, "inputResponses": answers}
        retry["requestState"] = asked["requestState"]
        self.provider.accounts["bob"]["email"] = ANN
        self.provider.accounts["ann"]["email"] = "anne@example.com"
        for person, name, isHers in [("bob", ANN, False), ("ann", "anne@example.com", True)]:
            client = asker(tokens := host.signIn(person))
            self.assertEqual(self.nameOf(tokens), name)
            found = client.request("tasks/get", {"taskId": task}, {"Mcp-Name": task})
            self.assertEqual(ANN in str(found.messages), isHers)
            self.assertEqual(client.call("place").text == folder, isHers)
            self.assertEqual("result" in client.request("tools/call", retry).messages[-1], isHers)
            session.headers["Authorization"] = client.headers["Authorization"]
            self.assertEqual(session.add().status, 200 if isHers else 404)


class AtGoogle(PeopleCase):
    providerKind = Google

    def test_it_vouches_only_for_gmail_and_for_a_workspace(self):
        self.start(allow="*")
        self.assertEqual(
            self.who(Host(self).signIn())[:2], [ANN, "https://accounts.google.com#ann"]
        )
        # Also where the operator has named it by its URL.
        self.provider.setting = "https://accounts.google.com"
        self.start(allow="*")
        for address, expected in [(ANN, 403), ("ann@gmail.com", "ann@gmail.com")]:
            self.provider.accounts["ann"] = {"email": address, "email_verified": True}
            self.assertEqual(self.outcome(), expected)

    def test_a_closed_account_loses_access(self):
        self.start()
        self.checkLeaving(lambda: self.provider.accounts.pop("ann"))


class AtGitHub(PeopleCase):
    providerKind = GitHub

    def test_the_name_is_the_verified_address_that_is_allowed(self):
        self.start()
        emails = {"boss@example.com": False, ANN: True, "ann@home.org": True}
        self.provider.accounts["ann"]["emails"] = emails
        self.assertEqual(
            self.who(Host(self).signIn())[:2], [ANN, "https://github.com/login/oauth#1"]
        )
        self.assertEqual(self.provider.asked["scope"], "user:email")
        emails[ANN] = False
        self.assertEqual(self.outcome(), 403)

    def test_an_organization_or_a_team_lets_in_its_active_members(self):
        self.start(allow=["group:Acme", "group:other/shop"])
        for memberships, expected in [
            ({"acme": "active"}, ANN),
            ({"acme": "pending"}, 403),
            ({"acme": "active billing_manager"}, 403),
            ({"other": "active"}, 403),
            ({"other": "active", "other/shop": "active"}, ANN),
        ]:
            self.provider.accounts["ann"]["memberships"] = memberships
            self.assertEqual(self.outcome(), expected)

    def test_leaving_the_organization_loses_access_but_a_rate_limit_does_not(self):
        self.start(allow="group:acme")
        self.provider.accounts["ann"]["memberships"] = memberships = {"acme": "active"}
        tokens = (host := Host(self)).signIn()
        url = "https://api.github.com/user/memberships/orgs/acme"
        for limited in (url, "https://api.github.com/user"):
            for answer in [
                (403, {}, {"x-ratelimit-remaining": "0"}),
                (403, {"message": "You have exceeded a secondary rate limit."}),
            ]:
                self.web.documents = {limited: answer}
                self.clock.advance(3000)
                self.assertEqual(self.nameOf(tokens := host.refresh(tokens)), ANN)
        self.web.documents.clear()
        self.checkLeaving(memberships.clear)

    def test_a_suspended_account_loses_access(self):
        self.start()
        refusal = {"https://api.github.com/user": (403, {"message": "Your account was suspended."})}
        self.checkLeaving(lambda: self.web.documents.update(refusal))

    def test_revoking_our_app_loses_access(self):
        self.start()
        self.checkLeaving(self.provider.accessTokens.clear)

    def test_an_error_with_the_status_200_is_logged_with_its_remedy(self):
        self.start(clientSecret="wrong")
        self.assertEqual(self.outcome(), 502)
        self.assertRegex(self.logText(), "incorrect_client_credentials.*TWISTED_MCP_SIGN_IN_SECRET")
