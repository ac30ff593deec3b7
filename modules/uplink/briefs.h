/*
 * What a brief may do to a lite's store: add or update our copy of a job, with the list of the
 * replicas that the master wants here. It cannot write a consent, an order or a grant.
 */
#pragma once

#include "runtime/mail/rules.h"

extern const struct mail_rules brief_rules;
