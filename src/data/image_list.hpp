#pragma once

#include <string>
#include <vector>

namespace caffeine::data {

struct ListedImage {
  std::string name;  // as the list has it
  int label = 0;
  int line = 0;
};

struct ImageList {
  // Each line is a path, which may hold blanks, then blanks and a whole number.
  static ImageList read(const std::string& file, const std::string& root);

  std::string path(const ListedImage& image) const { return root + image.name; }
  std::string place(const ListedImage& image) const;  // "list.txt:7"
  // Takes out the images that cannot be read, and returns what is wrong with each.
  std::vector<std::string> remove_unreadable();
  void require_readable();

  std::string file;
  std::string root;  // put before each name, with no slash added
  std::vector<ListedImage> images;
};

std::string read_image_file(const std::string& path);

}  // namespace caffeine::data
