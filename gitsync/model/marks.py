"""The labels and annotations that gitsync writes or reads."""

MANAGER = "gitsync"
# The field manager of what server-side apply refuses, and gitsync writes by a create or a patch.
FALLBACK_MANAGER = "gitsync-fallback"
PREFIX = "gitsync.dev/"

# Labels on every object we apply. The state namespace tells one installation from another.
APP = PREFIX + "app"
STATE_NAMESPACE = PREFIX + "state-namespace"

# The label on gitsync's own ConfigMaps, Leases and key; its value says which sort each is.
RECORD = PREFIX + "record"
INVENTORY_OF = PREFIX + "inventory-of"

# Set by users.
APPLY = PREFIX + "apply"
PRUNE = PREFIX + "prune"
RECREATE = PREFIX + "recreate"
RELOAD = PREFIX + "reload"
RESTART_ON = PREFIX + "restart-on"
WAVE = PREFIX + "wave"
WAIT = PREFIX + "wait"
READY_WHEN = PREFIX + "ready-when"
FAILED_WHEN = PREFIX + "failed-when"

# The only mark on a pod template, and only where reloading is on.
RELOAD_DIGEST = PREFIX + "reload-digest"
# On an Application that a set makes: its place in a RollingSync.
BATCH = PREFIX + "batch"

# On a daemon's Lease: it has apps that it has not looked at yet; why it refuses its configuration file.
LOOKING_SINCE = PREFIX + "looking-since"
REFUSED = PREFIX + "refused-configuration"
