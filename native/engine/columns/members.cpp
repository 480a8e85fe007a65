#include "engine/columns/members.h"

#include <charconv>

namespace rf::engine {
namespace {

using std::string_view;

constexpr std::size_t kHeaderBytes = 512;

bool starts_with(string_view text, string_view part) { return text.substr(0, part.size()) == part; }

bool ends_with(string_view text, string_view part) {
  return text.size() >= part.size() && text.substr(text.size() - part.size()) == part;
}

string_view without(string_view text, std::initializer_list<string_view> paddings) {
  for (std::size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const string_view padding : paddings) {
      if (starts_with(text, padding)) text.remove_prefix(padding.size());
      if (ends_with(text, padding)) text.remove_suffix(padding.size());
    }
  }
  return text;
}

template <class Integer>
bool parse(string_view digits, int base, Integer& number) {
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return error == std::errc() && end == digits.data() + digits.size();
}

class MemberColumn final : public Column {
 public:
  MemberColumn(const std::shared_ptr<io::RangeTable>& ranges, std::optional<ClassRule> rule)
      : Column(ranges->size(), ranges), rule_(std::move(rule)) {}

  void resolve(std::size_t, Image&, Value& value) const override {
    const Bytes stored = value.stored.bytes();
    const string_view whole(reinterpret_cast<const char*>(stored.data), stored.size);
    std::size_t stated = 0;
    if (whole.size() < kHeaderBytes ||
        !parse(without(whole.substr(124, 12), {" ", {"\0", 1}}), 8, stated) ||
        stated != whole.size() - kHeaderBytes) {
      return value.issues.push_back({IssueKind::member_changed});
    }
    const string_view data = whole.substr(kHeaderBytes);
    value.set(data.data(), data.size());
    if (rule_) resolve_class(data, value);
  }

 private:
  void resolve_class(string_view text, Value& value) const {
    // Besides ASCII's: the byte order mark, the no-break space and the ideographic space.
    text = without(text,
                   {" ", "\n", "\r", "\t", "\v", "\f", "\xEF\xBB\xBF", "\xC2\xA0", "\xE3\x80\x80"});
    std::int64_t number = 0;
    const bool is_number = text.size() <= 18u + starts_with(text, "-") && parse(text, 10, number);
    const auto& numbers = rule_->numbers;
    if (!numbers.empty() && !(is_number && rule_->prefers_numbers)) {
      const auto named = numbers.find(std::string(text));
      if (named != numbers.end()) return value.set(named->second);
    }
    if (!is_number) return value.issues.push_back({IssueKind::not_a_class});
    if (rule_->class_count && static_cast<std::uint64_t>(number) >= rule_->class_count) {
      return value.issues.push_back({IssueKind::class_out_of_range});
    }
    value.set(number);
  }

  std::optional<ClassRule> rule_;
};

}  // namespace

ColumnPointer member_column(std::shared_ptr<io::RangeTable> ranges, std::optional<ClassRule> rule) {
  return std::make_shared<MemberColumn>(ranges, std::move(rule));
}

}  // namespace rf::engine
