/*
 * On a worker: keeps one of its replicas a member of the mesh at the home too. Whenever the cord is
 * lost, it makes a new one.
 */
#pragma once

#include "modules/gateway/mesh.h"

struct tether;

/* NULL unless this machine is a worker; it then takes `plug`, which may be NULL. */
struct tether *tether_new(const struct member *member, struct plug *plug);
/* Accepts NULL. */
void tether_set_ready(struct tether *tether, bool ready);
/*
 * Whether the home has the member. ERROR_UNAVAILABLE is worth waiting out: the mesh is woken when
 * the answer changes.
 */
int tether_check(const struct tether *tether, struct error *err);
/* Retires the plug. The tether frees itself once the replica's last packets have gone. */
void tether_leave(struct tether *tether);
