# Writes the R files that the tests read. Run it in this folder, with Rscript.
counts <- matrix(c(1L, 4L, 2L, NA, 3L, 6L), 2, dimnames = list(c("A", "B"), c("S1", "S2", "S3")))
sheet <- data.frame(class = factor(c("b", "a", "a")), age = c(61L, NA, 40L),
                    site = c("Köln", NA, "Oslo"), row.names = c("S3", "S1", "S2"))
tibble <- structure(data.frame(gene = c("A", "B"), counts + 0, row.names = NULL),
                    class = c("tbl_df", "tbl", "data.frame"))
saveRDS(counts, "r/matrix.rds")
saveRDS(t(counts + 0), "r/turned.rds", compress = "xz", version = 2)
saveRDS(tibble, "r/tibble.rds", compress = FALSE)
saveRDS(sheet, "r/sheet.rds", compress = "bzip2")
title <- "a study"
save(counts, sheet, title, file = "r/study.RData")
saveRDS(Matrix::Matrix(counts, sparse = TRUE), "r/sparse.rds")
saveRDS(data.frame(A = 1:2, A = 3:4, check.names = FALSE), "r/repeats.rds")
saveRDS(1:2e9, "r/sequence.rds")
