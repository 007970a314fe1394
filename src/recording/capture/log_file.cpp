#include "recording/capture/log_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

namespace brim::recording {
namespace {

constexpr std::size_t most_samples_waiting = 1 << 20;  // half an hour of 8 GPUs
constexpr std::size_t most_waiting = 8 << 20;

Descriptor create(const std::filesystem::path& path, bool overwrite) {
  std::error_code seen_on_opening;
  const auto status = std::filesystem::status(path, seen_on_opening);
  if (!path.has_filename() || (exists(status) && !is_regular_file(status))) {
    throw Error{
        fmt::format("cannot record to {}: it is not a regular file. Name one, such as run.brim.",
                    path.string())};
  }
  std::filesystem::create_directories(path.parent_path(), seen_on_opening);
  if (overwrite) ::unlink(path.c_str());
  Descriptor file{::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  if (file) return file;
  if (errno != EEXIST || overwrite) throw system_error("cannot record to " + path.string());
  throw Error{
      fmt::format("{} exists. Choose another name, or replace it with --force "
                  "(overwrite=True in Python).",
                  path.string())};
}

}  // namespace

int write_some(int descriptor, std::string& data) {
  sigset_t too_large;
  sigset_t before;
  ::sigemptyset(&too_large);
  ::sigaddset(&too_large, SIGXFSZ);
  ::pthread_sigmask(SIG_BLOCK, &too_large, &before);
  int error = 0;
  while (!data.empty() && error == 0) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor, data.data(), data.size()));
    if (count < 0) error = errno;
    if (count > 0) data.erase(0, count);
  }
  constexpr timespec at_once{};
  if (error == EFBIG) ::sigtimedwait(&too_large, nullptr, &at_once);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

LogFile::LogFile(const std::filesystem::path& path, bool overwrite)
    : file_{std::make_shared<Descriptor>(create(path, overwrite))}, waiting_{file_header()} {}

void LogFile::append(FrameType type, std::string_view frame) {
  const std::lock_guard lock{mutex_};
  if (waiting_.size() < (type == FrameType::samples ? most_samples_waiting : most_waiting)) {
    waiting_ += frame;
  }
  write_waiting();
}

bool LogFile::catch_up() {
  const std::lock_guard lock{mutex_};
  write_waiting();
  return waiting_.empty();
}

void LogFile::write_waiting() {
  const std::int64_t before = std::ssize(waiting_);
  if (const int error = write_some(file_->get(), waiting_)) error_ = error;
  written_ += before - std::ssize(waiting_);
}

void LogFile::sync() {
  if (::fdatasync(file_->get()) == 0 || errno == EINVAL) return;  // EINVAL: nothing to push to
  const int error = errno;
  const std::lock_guard lock{mutex_};
  error_ = error;
}

int LogFile::take_error() {
  const std::lock_guard lock{mutex_};
  return std::exchange(error_, 0);
}

Source LogFile::contents() {
  const std::lock_guard lock{mutex_};
  return {.file = file_, .file_size = written_, .memory = std::make_shared<std::string>(waiting_)};
}

}  // namespace brim::recording
