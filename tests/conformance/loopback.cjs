// Preloaded into Node: the suite's mock servers name no host, and would listen on every interface.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (first, ...rest) {
  if (typeof first === "object" && first !== null && "port" in first) {
    return listen.call(this, { ...first, host: "127.0.0.1" }, ...rest);
  }
  const others = rest.filter((each) => each !== undefined && typeof each !== "string");
  return listen.call(this, first, "127.0.0.1", ...others);
};

// Given a host, Node binds only after a look-up, and some mocks ask for their port at once.
const dns = require("node:dns");
const lookup = dns.lookup;
dns.lookup = function (host, options, callback) {
  if (host === "127.0.0.1" && options?.all && callback) {
    return callback(null, [{ address: host, family: 4 }]);
  }
  return lookup.apply(this, arguments);
};
