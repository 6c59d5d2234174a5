// Engine files: those that people have, and those of the cache.
#pragma once

#include <string>
#include <string_view>

namespace tiercel {

std::string read_file(const std::string &path);

// Changes whenever the file does.
std::string identity_of(const std::string &path);

// Ultralytics puts JSON, after its length in four bytes, in front of the plan. Takes that off.
std::string take_metadata(std::string_view &file);

// Empty if there is no such file, or it is not as it was written.
std::string read_cached(const std::string &path);

// Readers see all of the file or none.
bool write_cached(const std::string &path, std::string_view plan);

} // namespace tiercel
