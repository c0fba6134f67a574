/* Keeps the headers of NVIDIA's toolkit out of an emulated program. */
#pragma once

#include <string>
#include <vector>

namespace emulator
{
/* The lines of a file for clang's -ivfsoverlay. It puts the file `refusal` in the place of each of
 * the toolkit's headers that clang would find with these options. Empty if there are none. */
std::vector<std::string> hide_toolkit(const std::vector<std::string> &options,
                                      const std::string &own_headers, const std::string &refusal);
} // namespace emulator
