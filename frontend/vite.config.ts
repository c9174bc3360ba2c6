import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../src/agent_self_improvement/server/static",
    emptyOutDir: true,
    assetsInlineLimit: 0, // The content security policy allows no data: URL.
    chunkSizeWarningLimit: 800,
    license: { fileName: "THIRD-PARTY-LICENSES.txt" },
    rolldownOptions: {
      // Fixed names keep the committed bundle's history readable. The server has browsers revalidate.
      output: {
        entryFileNames: "assets/[name].js",
        chunkFileNames: "assets/[name].js",
        assetFileNames: "assets/[name][extname]",
      },
      checks: { moduleLevelDirective: false },
    },
  },
});
