/* Runs this domain's part in each serving, and keeps a deployment that says how it does. */
#pragma once

#include "modules/agent/site.h"

struct deployer;

/* The machine's document must be in the store. */
struct deployer *deployer_new(const struct site *site);
/* As reconciler_check. */
const char *deployer_check(const struct deployer *deployer);
/* Tells every replica to stop, so that it does while others are awaited. Accepts NULL. */
void deployer_stop(struct deployer *deployer);
/* After deployer_stop. Blocks until the replicas are gone. Accepts NULL. */
void deployer_free(struct deployer *deployer);
