"""The DICOM reader."""
