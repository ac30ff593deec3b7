/*
 * Tells a service manager how the node is, by the datagrams that sd_notify(3) describes. It never
 * blocks: what the manager has no room for is sent again. Every function accepts NULL.
 */
#pragma once

#include "runtime/module/node.h"

struct notifier;

/*
 * NULL if no manager listens. It removes the protocol's variables from the environment, so call it
 * before there is a thread or a child. It feeds the watchdog for as long as the loop turns.
 */
struct notifier *notifier_new(struct node *node);
/* The node's state may have changed. */
void notifier_update(struct notifier *notifier);
/* The settings are being read again, and will have been when the current callback returns. */
void notifier_note_reload(struct notifier *notifier);
/* Says that the node is stopping, and frees the notifier. */
void notifier_close(struct notifier *notifier);
