#pragma once

/*
 * The built-in PSI engine, on the descriptors of runtime/resource/engine.h. Returns an exit status.
 * It is the whole life of its process, for which it turns off core dumps and tracing.
 */
int psi_engine_main(void);
