/*
 * What a peer's message may do to a control plane's store. A partner speaks only for itself and
 * for the domains that it has introduced: of a job that one of them initiated, or of their part in
 * a job of ours. Repeated and late messages do nothing.
 */
#pragma once

#include "runtime/mail/rules.h"

extern const struct mail_rules inbound_rules;
