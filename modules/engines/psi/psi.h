#pragma once

/* The built-in PSI engine, on the descriptors of runtime/resource/engine.h. Returns an exit status.
 */
int psi_engine_main(void);
