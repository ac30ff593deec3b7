/*
 * Tells a partner, which is about to submit a job, whether its id is taken here. Somebody is
 * waiting for the answer, so it is given in the main process, and needs no controllers.
 */
#pragma once

#include "runtime/mail/rules.h"

extern const struct mail_rules id_probe_rules;
