# A module links only what lies below it, never another module.
set(modules agent api controller datamesh domainroute gateway interconn scheduler uplink
            engines/psi)
foreach(module ${modules})
  get_filename_component(name ${module} NAME)
  sotto_library(sotto_${name} ${module} sotto_supervisor)
  list(APPEND libraries sotto_${name})
endforeach()

sotto_library(sotto_modules node ${libraries})
target_sources(sotto_modules PRIVATE table.c)
