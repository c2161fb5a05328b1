// Who the visitor is. The key lasts as long as the tab, and is never in a URL or a cookie.

const STORED = "cairngraph.session";

export const session = {
  key: "",
  tenant: "",
  actor: "",
  ...JSON.parse(sessionStorage.getItem(STORED)),
  caller: null, // what /whoami answered
};

/** Starts the page again with other credentials, so that nothing of the last tenant is left. */
export function begin({ key = "", tenant = "", actor = "" }) {
  sessionStorage.setItem(STORED, JSON.stringify({ key, tenant, actor }));
  location.reload();
}

/** Only for leaving out what would be refused. The server decides. */
export function may(permission) {
  return session.caller.permissions.some(({ name }) => name === permission);
}
