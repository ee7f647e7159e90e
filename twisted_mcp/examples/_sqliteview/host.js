// The host, to which a view speaks JSON-RPC by postMessage, and whose theme and size it follows.
class Host {
  #waiting = new Map();
  #lastId = 0;
  #handlers;
  capabilities = {};

  // `handlers` has a function for each notification that matters, by its method.
  constructor(handlers) {
    const follow = (context) => this.#follow(context);
    this.#handlers = { ...handlers, "ui/notifications/host-context-changed": follow };
    addEventListener("message", ({ source, data }) => {
      if (source === parent && data?.jsonrpc === "2.0") this.#receive(data);
    });
  }

  async open(appInfo) {
    const hello = { appInfo, appCapabilities: {}, protocolVersion: "2026-01-26" };
    const { hostCapabilities, hostContext } = await this.request("ui/initialize", hello);
    this.capabilities = hostCapabilities ?? {};
    this.#follow(hostContext ?? {});
    this.#send({ method: "ui/notifications/initialized", params: {} });
    new ResizeObserver(() => {
      const height = Math.ceil(document.body.getBoundingClientRect().height);
      this.#send({ method: "ui/notifications/size-changed", params: { height } });
    }).observe(document.body);
  }

  request(method, params) {
    return new Promise((resolve, reject) => {
      this.#waiting.set(++this.#lastId, { resolve, reject });
      this.#send({ id: this.#lastId, method, params });
    });
  }

  #send(message) {
    parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
  }

  #receive({ id, method, params, result, error }) {
    if (method === undefined) {
      const waiter = this.#waiting.get(id);
      this.#waiting.delete(id);
      if (error) waiter?.reject(new Error(error.message));
      else waiter?.resolve(result);
    } else if (id === undefined) {
      this.#handlers[method]?.(params ?? {});
    } else if (method === "ping" || method === "ui/resource-teardown") {
      this.#send({ id, result: {} });
    } else {
      this.#send({ id, error: { code: -32601, message: `there is no method ${method}` } });
    }
  }

  // A change holds only the members that have changed.
  #follow({ theme, styles, containerDimensions: room }) {
    const root = document.documentElement.style;
    if (theme) root.colorScheme = theme;
    for (const [name, value] of Object.entries(styles?.variables ?? {})) {
      root.setProperty(name, value ?? "");
    }
    if (room) {
      document.body.style.height = room.height ? "100vh" : "";
      document.body.style.maxHeight = room.maxHeight ? `${room.maxHeight}px` : "";
    }
  }
}
