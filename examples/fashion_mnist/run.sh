#!/usr/bin/env bash
# Trains LeNet, or with NET=resnet a residual net, on Fashion-MNIST or other IDX files of the same
# names and sizes.
# FLAGS holds more flags for `caffeine train`: FLAGS="--precision bf16 --seed 1".
set -euo pipefail

die() { echo "run.sh: $1" >&2; exit 1; }

(($# == 2 || $# == 3)) || die "usage: run.sh CAFFEINE_BINARY WORK_DIR [IDX_FOLDER]"
example=$(dirname "$(realpath "$0")")
caffeine=$(realpath "$(command -v "$1")") || die "$1 is not a program"
idx=$(realpath -m "${3:-/usr/share/datasets/fashion-mnist}")
net=${NET:-lenet}
case $net in
  lenet) least_accuracy=0.89 ;;
  resnet) least_accuracy=0.93 ;;
  *) die "NET is $net; expected lenet or resnet" ;;
esac
# Threads that spin for long at barriers crawl when another program takes a core.
export GOMP_SPINCOUNT=${GOMP_SPINCOUNT:-10000}
mkdir -p "$2"
cd "$2"

idx_file() {
  local file
  for file in "$idx/$1" "$idx/$1.gz"; do
    [[ -f $file ]] && { echo "$file"; return; }
  done
  die "$idx has no $1 or $1.gz; install Debian's dataset-fashion-mnist, or name another folder"
}

# A database is made again only when the files are named from another folder.
convert() {
  [[ -d $2 && -f $2/source && $(<"$2/source") == "$idx" ]] && return
  local images labels
  images=$(idx_file "$1-images-idx3-ubyte")
  labels=$(idx_file "$1-labels-idx1-ubyte")
  [[ -f $2/source ]] && rm -r "$2"
  "$caffeine" convert "$images" "$labels" "$2"
  echo "$idx" >"$2/source"
}
convert train train_lmdb
convert t10k test_lmdb

# Copied only if absent or older, so that edits made here survive.
[[ $example -ef . ]] || cp -u "$example/$net"{,_solver}.prototxt .
read -ra flags <<<"${FLAGS:-}"
[[ $("$caffeine" device_query 2>&1) == *"Device id"* || ${FLAGS:-} == *-gpu* ]] || flags+=(--cpu)
touch started
"$caffeine" train --solver "${net}_solver.prototxt" --progress "${flags[@]}"

weights=$(find . -maxdepth 1 -name '*.caffemodel' -newer started | sort -V | tail -n 1)
rm started
[[ $weights ]] || die "training wrote no weights"
"$caffeine" test --model "$net.prototxt" --weights "$weights" --iterations 100 2>test.log ||
  die "$(tail -n 1 test.log)"
accuracy=$(sed -n 's/.*\] accuracy = //p' test.log)
echo "Test accuracy over 10,000 images: $accuracy (weights: $(realpath "$weights"))"
awk -v got="$accuracy" -v least=$least_accuracy 'BEGIN { exit !(got + 0 >= least) }' ||
  die "the accuracy is under $least_accuracy"
