#!/usr/bin/env bash
# Runs the main job on a sample and names the files that it wrote.
#
# usage: run.sh PROGRAM FOLDER [MODEL [SOURCE]]
set -euo pipefail

program=${1:?usage: run.sh PROGRAM FOLDER [MODEL [SOURCE]]} folder=$2 model=${3:-} source=${4:-}
here=$(dirname "$0")
file=object_detection_yolox_2022nov.onnx
url=${HF_ENDPOINT:-https://huggingface.co}/opencv/object_detection_yolox/resolve/main/$file
checksum=c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063

is_whole() {
    sha256sum --check --status <<<"$checksum  $1" 2>/dev/null
}

download() {
    is_whole "$1" && return
    echo "Downloading YOLOX-s (Megvii, from OpenCV's model zoo; Apache-2.0; 36 MB)"
    curl --fail --location --silent --show-error --connect-timeout 10 --speed-time 30 \
        --output "$1" "$url" && is_whole "$1" && return
    [[ -f $1 ]] && echo "The download does not have the expected checksum." && rm "$1"
    return 1
}

mkdir -p "$folder"
if [[ -z $model ]]; then
    model=$folder/$file
    if ! download "$model"; then
        echo "The model hub did not give that model. Using the embedded one instead: it was trained"
        echo "on generated scenes, and knows only their discs, squares and triangles."
        model=$here/shapes.onnx source=${source:-$here/shapes.mp4}
    fi
fi
if [[ -z $source ]]; then
    echo "The photo is of Eileen Collins, by NASA; public domain."
    source=$here/astronaut.jpg
fi

case ${source,,} in
*.jpg | *.jpeg | *.png) drawing=$folder/drawn.jpg ;;
*.mp4 | *.mov | *.mkv | *.webm | *.avi | *.ts) drawing=$folder/drawn.mp4 ;;
*) drawing=$folder/drawn ;;
esac
command=("$program" run -m "$model" "$source" -o "$folder/objects.jsonl" --draw "$drawing")
echo "${command[*]}"
"${command[@]}"
echo "Wrote $folder/objects.jsonl (one line a frame) and $drawing"
