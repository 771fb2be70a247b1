import { readFileSync } from "node:fs";

const BUNDLED = ["preact", "@dagrejs/dagre", "@dagrejs/graphlib"];
const licences = BUNDLED.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);

export default {
  logLevel: "warn",
  build: {
    outDir: process.env.OUT_DIR ?? "../src/opblame/views/page",
    emptyOutDir: false,
    target: "es2022",
    lib: {
      entry: "src/main.tsx",
      name: "report",
      formats: ["iife"],
      fileName: () => "report.js",
      cssFileName: "report",
    },
    rolldownOptions: { output: { postBanner: `/*! This holds:\n\n${licences.join("\n")}*/` } },
  },
};
