"use strict";

function download(address, name) {
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
}

function asPng(image) {
  const scale = 300 / 96; // 300 dots an inch
  const canvas = document.createElement("canvas");
  canvas.width = Math.round(image.naturalWidth * scale);
  canvas.height = Math.round(image.naturalHeight * scale);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png");
}

for (const button of document.querySelectorAll("button[data-save]")) {
  const figure = button.closest("figure");
  const image = figure.querySelector("img");
  const format = button.dataset.save;
  button.addEventListener("click", () =>
    download(format === "png" ? asPng(image) : image.src, `${figure.dataset.name}.${format}`),
  );
}
