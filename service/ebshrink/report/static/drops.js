// A file that is dropped beside the box, or on the report, is taken too.

/** `onDrop` gets the file, or else why the drop cannot be used. */
export function acceptDrops(target, onDrop) {
  target.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  target.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
  target.addEventListener("drop", (event) => {
    const { files, items } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    document.body.classList.remove("dragging");
    const together = "The command line fits several files together: ebshrink estimate a.csv b.csv -o both.csv";
    if ([...items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
      onDrop(null, `That is a folder. Open it and drop one file. ${together}`);
    } else if (files.length > 1) {
      onDrop(null, `That was ${files.length} files. Drop one at a time. ${together}`);
    } else {
      onDrop(files[0]);
    }
  });
}
