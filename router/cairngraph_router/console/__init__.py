"""The console: a page for people, at the root of the HTTP port.

`static` holds it as the browser gets it: ES modules and style sheets, with no build step and
nothing from another host. `main.js` is where to begin. The page holds no data and no authority.
It calls the public routes with its visitor's key, and so can do nothing that a script could not.

No string is ever parsed as markup: `dom.js` makes every element, and the policy in `files` has the
browser refuse any other way.
"""
