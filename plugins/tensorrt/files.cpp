#include "files.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

namespace tiercel {
namespace {

struct stat facts_of(const std::string &path) {
    struct stat facts;
    if (stat(path.c_str(), &facts) != 0)
        throw Failure(TIERCEL_ERROR_IO,
                      "cannot open it: " + std::generic_category().message(errno) +
                          "; check the path");
    if (!S_ISREG(facts.st_mode))
        throw Failure(TIERCEL_ERROR_IO, "it is not a regular file; check the path");
    return facts;
}

// FNV-1a. TensorRT does not promise to notice a damaged plan.
std::string checksum(std::string_view bytes) {
    uint64_t sum = 0xcbf29ce484222325;
    for (const unsigned char byte : bytes)
        sum = (sum ^ byte) * 0x100000001b3;
    return {reinterpret_cast<const char *>(&sum), sizeof sum};
}

bool write_all(int file, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = write(file, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR)
            return false;
        bytes.remove_prefix(written > 0 ? written : 0);
    }
    return true;
}

} // namespace

std::string read_file(const std::string &path) {
    std::string bytes(facts_of(path).st_size, '\0');
    if (!std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size()))
        throw Failure(TIERCEL_ERROR_IO, "cannot read it; check its permissions");
    return bytes;
}

std::string identity_of(const std::string &path) {
    const struct stat facts = facts_of(path);
    std::string identity;
    for (const long long part : std::initializer_list<long long>{
             static_cast<long long>(facts.st_dev), static_cast<long long>(facts.st_ino),
             facts.st_size, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec})
        identity += std::to_string(part) + ' ';
    return identity;
}

std::string take_metadata(std::string_view &file) {
    uint32_t length = 0;
    if (file.size() > sizeof length)
        std::memcpy(&length, file.data(), sizeof length);
    if (length < 2 || length > file.size() - sizeof length)
        return {};
    const std::string_view text = file.substr(sizeof length, length);
    if (text.front() != '{' || text.back() != '}')
        return {};
    file.remove_prefix(sizeof length + length);
    return std::string(text);
}

std::string read_cached(const std::string &path) try {
    std::string bytes = read_file(path);
    const size_t size = bytes.size() < sizeof(uint64_t) ? 0 : bytes.size() - sizeof(uint64_t);
    const bool whole = bytes.substr(size) == checksum({bytes.data(), size});
    bytes.resize(whole ? size : 0);
    return bytes;
} catch (const Failure &) {
    return {};
}

bool write_cached(const std::string &path, std::string_view plan) {
    const std::string sum = checksum(plan);
    std::string draft = path + ".XXXXXX";
    const int file = mkostemp(draft.data(), O_CLOEXEC);
    if (file < 0)
        return false;
    const bool written = write_all(file, plan) && write_all(file, sum);
    if (close(file) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0)
        return true;
    unlink(draft.c_str());
    return false;
}

} // namespace tiercel
