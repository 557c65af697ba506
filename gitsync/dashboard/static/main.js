import { signIn } from "./session.js";
import { showAges } from "./ages.js";
import { listenToButtons } from "./dialog.js";
import { listenToKeys } from "./keys.js";
import { follow } from "./live.js";
import { filter, listenToSearch } from "./search.js";

showAges();
setInterval(showAges, 1000);
listenToKeys();
listenToButtons();
signIn();
const reconnect = follow(() => {
  showAges();
  filter();
});
listenToSearch(reconnect);
