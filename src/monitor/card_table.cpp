#include "monitor/card_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace brim {
namespace {

constexpr std::size_t shortest_name = 8;
constexpr std::size_t shortest_bar = 6;
constexpr std::size_t longest_bar = 30;

/// The host is laid out as a card that has no vendor.
bool is_host(const Gpu& row) { return row.vendor.empty(); }

Line unknown(const Gpu& row) { return Line{is_host(row) ? "" : "n/a", Style::dim}; }

Line label_cell(const Gpu& row) { return Line{is_host(row) ? "" : label(row), Style::bold}; }

Line id_cell(const Gpu& row) {
  return row.id ? Line{*row.id, Style::accent} : Line{"-", Style::dim};
}

Line name_cell(const Gpu& row) {
  if (!row.name) return unknown(row);
  std::string_view name = *row.name;
  for (const std::string_view brand : {"NVIDIA ", "GeForce ", "AMD Instinct "}) {
    if (name.starts_with(brand)) name.remove_prefix(brand.size());
  }
  if (row.slice && name.find("MIG ") != name.npos) name.remove_prefix(name.find("MIG "));
  return Line{name};
}

Line bar_cell(const Gpu& row, std::size_t width) {
  if (row.forbidden) return Line{"denied", Style::dim}.fitted(width);
  if (row.error) return Line{"failed", Style::bad}.fitted(width);
  const auto share = fullness(row);
  if (!share) return Line{}.fitted(width);
  auto filled = static_cast<std::size_t>(std::lround(*share * static_cast<double>(width)));
  if (*share > 0.02) filled = std::max<std::size_t>(filled, 1);
  const Style style = *share >= 0.9 ? Style::bad : *share >= 0.7 ? Style::warning : Style::good;
  return Line{repeat("■", filled), style} + Line{repeat("·", width - filled), Style::dim};
}

template <std::optional<Bytes> Gpu::* Reading>
Line size_cell(const Gpu& row) {
  return row.*Reading ? Line{to_string(row.*Reading)} : unknown(row);
}

Line utilization_cell(const Gpu& row) {
  return row.utilization ? Line{fmt::format("{}%", *row.utilization)} : unknown(row);
}

Line temperature_cell(const Gpu& row) {
  if (!row.temperature) return unknown(row);
  return Line{fmt::format("{}°C", *row.temperature),
              *row.temperature >= 85 ? Style::bad : Style::plain};
}

Line power_cell(const Gpu& row) {
  if (!row.power) return unknown(row);
  const std::string limit = row.power_limit ? fmt::format("/{:.0f}", *row.power_limit) : "";
  return Line{fmt::format("{:.0f}", *row.power)} + Line{limit, Style::dim} + Line{" W"};
}

template <typename Cell>
Column column(std::string_view heading, Align align, const std::vector<Gpu>& rows, Cell cell) {
  Column result{{Line{heading, Style::dim}}, align};
  for (const Gpu& row : rows) result.cells.push_back(cell(row));
  return result;
}

std::size_t width_with_gaps(const std::vector<Column>& columns) {
  std::size_t width = 0;
  for (const Column& each : columns) width += each.width() + column_gap;
  return width;
}

std::vector<Column> reading_columns(const std::vector<Gpu>& rows, bool with_free) {
  std::vector<Column> columns{column("USED", Align::right, rows, size_cell<&Gpu::memory_used>)};
  if (with_free) {
    columns.push_back(column("FREE", Align::right, rows, size_cell<&Gpu::memory_free>));
  }
  columns.push_back(column("TOTAL", Align::right, rows, size_cell<&Gpu::memory_total>));
  if (rows.size() == 1) return columns;
  columns.push_back(column("UTIL", Align::right, rows, utilization_cell));
  columns.push_back(column("TEMP", Align::right, rows, temperature_cell));
  columns.push_back(column("POWER", Align::right, rows, power_cell));
  return columns;
}

}  // namespace

std::string label(const Gpu& gpu) {
  return gpu.slice ? fmt::format("{}/{}", gpu.index, *gpu.slice) : std::to_string(gpu.index);
}

std::optional<double> fullness(const Gpu& gpu) {
  if (!gpu.memory_free || gpu.memory_total <= Bytes{}) return std::nullopt;
  return std::clamp(1 - *gpu.memory_free / *gpu.memory_total, 0.0, 1.0);
}

Lines card_table(const Snapshot& snapshot, std::size_t width, std::optional<std::size_t> selected) {
  std::vector<Gpu> rows = snapshot.devices;
  rows.push_back({.id = "cpu",
                  .name = "host",
                  .memory_total = snapshot.host.memory_total,
                  .memory_used = snapshot.host.memory_used,
                  .memory_free = snapshot.host.memory_free});

  std::vector<Column> columns{column("ID", Align::left, rows, id_cell)};
  if (rows.size() > 1) {
    columns.insert(columns.begin(), column("GPU", Align::left, rows, label_cell));
  }
  if (selected) {
    columns[0].cells[*selected + 1] = Line{label(rows[*selected]) + "*", Style::inverse};
  }
  std::vector<Column> readings = reading_columns(rows, width >= 96 || rows.size() == 1);
  const auto spare = [&] {
    return minus(width, width_with_gaps(columns) + width_with_gaps(readings) + column_gap);
  };
  while (spare() < shortest_name + shortest_bar && readings.size() > 2) readings.pop_back();

  Column names = column("NAME", Align::left, rows, name_cell);
  const std::size_t name_width =
      std::min(names.width(), std::max(minus(spare(), shortest_bar), shortest_name));
  for (Line& name : names.cells) name = name.clipped(name_width);
  const std::size_t bar_width = std::clamp(minus(spare(), name_width), shortest_bar, longest_bar);
  columns.push_back(std::move(names));
  columns.push_back(column("MEMORY", Align::left, rows,
                           [&](const Gpu& row) { return bar_cell(row, bar_width); }));
  columns.insert(columns.end(), readings.begin(), readings.end());
  return join_columns(columns);
}

}  // namespace brim
