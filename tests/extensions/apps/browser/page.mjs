// The page of a host: one sandboxed frame, and the official bridge to it.
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

window.mountView = async ({ url, capabilities, hostContext }) => {
  const frame = document.querySelector("iframe");
  const bridge = new AppBridge(null, { name: "tests", version: "1" }, capabilities, { hostContext });
  window.bridge = bridge;
  bridge.oncalltool = (params) => window.callTool(params);
  bridge.onupdatemodelcontext = (params) => window.tellModel(params);
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.src = url;
  await initialized;
};
