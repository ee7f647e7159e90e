"""A handler whose own step ends its request, as by closing the connection, is cancelled too."""

from typing import Annotated

from twisted_mcp import Call, Depends

from .case import HANDSHAKE, FeatureCase, accept


class EndingItself(FeatureCase):
    """Twisted drops a cancellation that reaches a running coroutine, such as the layer here."""

    def setUp(self):
        super().setUp()

        async def layer(request, proceed):
            if request.method != "initialize":
                await self.pending("layer")
            return await proceed(request)

        self.wire = self.connect(middleware=[layer])

    async def leave(self):
        self.wire.disconnect()
        await self.pending("handler")

    def assertIsCancelled(self, method, **params):
        self.wire.start(method, **params)
        self.pending.finish("layer")
        self.assertEqual(self.pending.cancelled, ["handler"])

    def test_a_tool(self):
        self.tools.tool(lambda: self.leave(), name="leave")
        self.assertIsCancelled("tools/call", name="leave")

    def test_a_tool_that_takes_its_call(self):
        @self.tools.tool
        async def leave(call: Call):
            await self.leave()

        self.assertIsCancelled("tools/call", name="leave")

    def test_a_later_step(self):
        @self.tools.tool
        async def leave():
            await self.pending("first")
            await self.leave()

        self.wire.start("tools/call", name="leave")
        self.pending.finish("layer")
        self.pending.finish("first")
        self.wire.clock.advance(0)
        self.assertEqual(self.pending.cancelled, ["handler"])

    def test_a_last_step_leaves_its_provider_to_clean_up(self):
        async def provider():
            try:
                yield 1
            finally:
                await self.pending("cleaning")

        @self.tools.tool
        async def leave(given: Annotated[int, Depends(provider)]):
            await self.pending("first")
            self.wire.disconnect()

        self.wire.start("tools/call", name="leave")
        self.pending.finish("layer")
        self.pending.finish("first")
        self.wire.clock.advance(0)
        self.assertEqual(self.pending.cancelled, [])
        self.pending.finish("cleaning")

    def test_a_listing(self):
        self.tools.resource("item://{id}", listing=lambda: self.leave())(lambda id: id)
        self.assertIsCancelled("resources/list")

    def test_a_tool_that_goes_on_after_a_question(self):
        @self.tools.tool
        async def leave(call: Call):
            await call.ask("Sure?")
            await self.leave()

        id = self.wire.start("tools/call", name="leave")
        self.pending.finish("layer")
        if self.stateless:
            asked = self.wire.reply(id)["result"]
            answers = dict.fromkeys(asked["inputRequests"], accept(value=True))
            state = asked["requestState"]
            self.wire.start("tools/call", name="leave", inputResponses=answers, requestState=state)
        else:
            self.wire.answer(self.wire.read()[-1], accept(value=True))
        self.pending.finish("layer")
        self.wire.clock.advance(0)
        self.assertEqual(self.pending.cancelled, ["handler"])


class EndingItselfAfterAHandshake(EndingItself):
    revision = HANDSHAKE
