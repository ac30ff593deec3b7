/* What goes when the owner removes a peer or a machine. Routes follow their peers by themselves. */
#pragma once

#include "runtime/store/request.h"

/*
 * Removes a domain with its machines, what it introduced, and its unused invitations, or it could
 * walk straight back in. An introduced domain is marked as declined instead.
 */
int removal_of_domain(const struct docs *live, const char *domain, struct txn *txn,
                      struct error *err);
/* For a master. A home is removed only as the last machine, and takes its domain with it. */
int removal_of_machine(const struct docs *live, const char *id, struct txn *txn, struct error *err);
