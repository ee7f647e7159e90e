// A real authorization server on loopback. It prints a line for each grant and each refusal.
//
//     node oidc_provider.mjs PACKAGE_FOLDER PORT [MACHINE_PUBLIC_JWK]
//
// A token for a resource that ends in /opaque is opaque, and any other is a JWT.
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const [folder, port, machineKey] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(`${folder}/lib/index.js`));

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const machine = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
const withKey = (key) => ({
  ...machine,
  client_id: "with-key",
  token_endpoint_auth_method: "private_key_jwt",
  jwks: { keys: [key] },
});
const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomBytes(16).toString("hex")] },
  scopes: ["openid", "offline_access", "shop:read", "shop:write"],
  clients: [
    { ...machine, client_id: "with-secret", client_secret: "a secret: 100%+" },
    { ...machine, client_id: "robot", client_secret: "robot-secret" },
    ...(machineKey ? [withKey(JSON.parse(machineKey))] : []),
  ],
  features: {
    registration: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
    clientCredentials: { enabled: true },
    dPoP: { enabled: true, nonceSecret: randomBytes(32), requireNonce: () => true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (context, audience) => ({
        audience,
        scope: "shop:read shop:write use admin",
        accessTokenFormat: audience.endsWith("/opaque") ? "opaque" : "jwt",
      }),
    },
  },
});

// A slow refresh, so that clients that start together all want one while it is under way.
provider.use(async (context, next) => {
  await next();
  if (context.oidc?.params?.grant_type === "refresh_token") await setTimeout(1500);
});
provider.on("grant.success", (context) => console.log("granted", context.oidc.params.grant_type));
provider.on("grant.error", (context, error) => console.log("refused", error.error));
provider.listen(Number(port), "127.0.0.1");
