// The catalog that is embedded in the page, and the data files that it names.

export const catalog = JSON.parse(document.getElementById("catalog").textContent);

/** In the order in which the search index numbers their chapters. */
export const catalogLectures = [];
export let totalChapterCount = 0;
for (const course of catalog.courses) {
  course.firstChapterNumber = totalChapterCount;
  for (const [key, chapterCount] of course.lectures) {
    catalogLectures.push({ key, course, firstChapterNumber: totalChapterCount });
    totalChapterCount += chapterCount;
  }
  course.endChapterNumber = totalChapterCount;
}

const dataPromises = new Map();

// `fetch` is refused on file://, so each data file is a script that calls this function.
window.receiveSiteData = (data) => {
  document.currentScript.siteData = data;
};

export function loadData(url) {
  if (!dataPromises.has(url)) {
    dataPromises.set(url, new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = url;
      script.onload = script.onerror = () => {
        script.remove();
        if (script.siteData) return resolve(script.siteData);
        dataPromises.delete(url);
        reject(new Error(`${url} could not be loaded`));
      };
      document.head.append(script);
    }));
  }
  return dataPromises.get(url);
}

export const loadLecture = (key) => loadData(`lectures/${key}.js?v=${catalog.version}`);
export const findCourse = (name) => catalog.courses.find((course) => course.name === name);
export const getCourseName = (course) => course.name || (catalog.courses.length > 1 ? "Other lectures" : catalog.title);

/** Omits null and undefined values. */
export const buildLink = (parameters) =>
  `#${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null))}`;
/** `paneName` is "transcript" or "slides", if the page is to scroll to that pane's passage at `timeS`. */
export const buildMomentLink = (key, timeS, paneName) => buildLink({ lecture: key, t: Math.floor(timeS) || null, show: paneName });
