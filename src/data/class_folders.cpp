#include <glog/logging.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "core/require.hpp"
#include "data/convert.hpp"
#include "io/files.hpp"

namespace caffeine::data {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

bool is_image_name(const fs::path& path) {
  std::string suffix = path.extension();
  for (char& letter : suffix)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return suffix == ".png" || suffix == ".jpg" || suffix == ".jpeg";
}

// By the name of their class.
std::map<std::string, std::set<std::string>> find_images(const fs::path& folder) {
  std::map<std::string, std::set<std::string>> found;
  std::set<std::string> others;
  for (fs::recursive_directory_iterator entry(folder,
                                              fs::directory_options::follow_directory_symlink);
       entry != fs::recursive_directory_iterator(); ++entry) {
    const fs::path name = entry->path().lexically_relative(folder);
    if (is_hidden(name)) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory()) {
      found.try_emplace(*name.begin());
    } else if (entry.depth() > 0 && is_image_name(name)) {
      found[*name.begin()].insert(name);
    } else {
      others.insert(entry->path());
    }
  }
  LOG_IF(WARNING, !others.empty()) << "Passing over " << others.size()
                                   << " files that are not a .png, .jpg or .jpeg in a class's "
                                   << "folder, such as " << *others.begin();
  return found;
}

}  // namespace

ImageList list_class_folders(const std::string& folder, std::vector<std::string>& classes) {
  std::map<std::string, std::set<std::string>> found;
  try {
    found = find_images(folder);
  } catch (const fs::filesystem_error& error) {
    io::fail_system(folder, "list its files", error.code().value());
  }
  if (classes.empty()) {
    for (const auto& [name, images] : found) classes.push_back(name);
  }
  ImageList list{folder, fs::path(folder) / ""};
  for (const auto& [name, images] : found) {
    const auto label = std::ranges::find(classes, name) - classes.begin();
    require(label < std::ssize(classes), "{}: the folder \"{}\" is not among the class names",
            folder, name);
    LOG_IF(WARNING, images.empty()) << "The class \"" << name << "\" has no images";
    for (const std::string& image : images) list.images.push_back({image, static_cast<int>(label)});
  }
  require(!list.images.empty(), "{}: found no images; expected a folder of them for each class",
          folder);
  return list;
}

}  // namespace caffeine::data
