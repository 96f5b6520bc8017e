// Shows the screen that the address names, under the fits that are running.

import { address, onAddress } from "./address.js";
import { runningJobs } from "./fit/running.js";
import { nameScreen } from "./name/screen.js";
import { overview } from "./stored/screen.js";
import { derived, syncAll } from "./ui/derived.js";
import { askForKeys } from "./ui/key.js";
import { workbench } from "./workbench.js";

const screenOf = ({ name, stored }) => (name ? nameScreen : stored ? overview : workbench);

function show() {
  const screen = screenOf(address());
  document.getElementById("to-workbench").ariaCurrent = screen === workbench ? "page" : null;
  document.getElementById("to-overview").ariaCurrent = screen === workbench ? null : "page";
  syncAll();
}

function open(place) {
  scrollTo({ top: 0, behavior: "instant" });
  return screenOf(place)(place);
}

askForKeys();
document.querySelector("main").append(
  runningJobs(),
  derived((place) => [screenOf(place).name, place.name], open),
);
onAddress(show);
show();
