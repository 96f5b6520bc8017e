// A link cannot carry the key. So this page fetches the report that its address names, and becomes that report.

import { address } from "../address.js";
import { pathOf, send } from "../api.js";
import { askForKeys } from "../ui/key.js";
import { outcome } from "../ui/outcome.js";

askForKeys();
const place = outcome();
document.querySelector("main").append(place);
place.run("Drawing the report…", async () => {
  const response = await send({ path: pathOf("models", address().model, "report"), accept: "text/html" });
  const report = await response.text();
  document.open();
  document.write(report);
  document.close();
});
