# What `brim simulate` and `brim fit` do. Only the command links it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(brim_trials STATIC ${sources})
target_link_libraries(brim_trials PUBLIC brim_virtual_gpu PRIVATE brim brim_private)
# It spends its time waiting for a command.
target_compile_options(brim_trials PRIVATE -Og -ffunction-sections -fdata-sections)
brim_warnings(brim_trials)
brim_compile_by_directory(brim_trials)
