// oidc-provider on loopback, for machines. Run from where it is installed.
// A token for a resource that ends in /opaque is opaque, and any other is a JWT.
import Provider from "oidc-provider";

const port = Number(process.argv.at(-1));
const machine = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "robot", client_secret: "robot-secret", ...machine },
    { client_id: "shop", client_secret: "a secret: +/%", ...machine },
  ],
  features: {
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (context, resource) => ({
        scope: "use admin",
        accessTokenFormat: resource.endsWith("/opaque") ? "opaque" : "jwt",
      }),
    },
  },
});
provider.listen(port, "127.0.0.1");
