// The address says what is on show, as in `#dataset=…&model=…`. To show something else, change the address.

const listeners = [];
const announce = () => listeners.forEach((listener) => listener());
addEventListener("popstate", announce);

export const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const onAddress = (listener) => listeners.push(listener);
export const hrefOf = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

/** A step that Back undoes. */
export function go(place) {
  history.pushState(null, "", hrefOf(place));
  announce();
}

/** A change within the present step. Null takes a part out. */
export function amend(changes) {
  history.replaceState(null, "", hrefOf({ ...address(), ...changes }));
  announce();
}
