#include "cli/commands.hpp"
#include "system/program.hpp"

int main(int argc, char** argv) { return tarn::cli::run_program(tarn::start_program(argc, argv)); }
