//! Pictures for the model, from a file or from an MCP server.

use std::io::{BufRead, BufReader, Seek, SeekFrom};

use base64::Engine;
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

use crate::JobContext;
use crate::api::history::History;
use crate::referee::Said;

/// The APIs take 5 MB, counted as base64, and 8,000 pixels a side.
const MAX_BYTES: u64 = 3_750_000;
const MAX_PIXELS: usize = 8_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// The media type, width and height. `None` if this is no picture that a model can look at.
    fn measure(mut reader: impl BufRead + Seek) -> Option<(&'static str, usize, usize)> {
        let kind = imagesize::reader_type(&mut reader).ok()?;
        let media_type = match kind {
            ImageType::Png => "image/png",
            ImageType::Jpeg => "image/jpeg",
            ImageType::Gif => "image/gif",
            ImageType::Webp => "image/webp",
            _ => return None,
        };
        let size = kind.reader_size(&mut reader).ok()?;
        Some((media_type, size.width, size.height))
    }

    /// Has the picture follow the results. `None` if it is none that a model can look at.
    pub fn attach(mut reader: impl BufRead + Seek, history: &mut History) -> Option<Said> {
        let (media_type, width, height) = Self::measure(&mut reader)?;
        let length = reader.seek(SeekFrom::End(0)).ok()?;
        if length > MAX_BYTES || width.max(height) > MAX_PIXELS {
            return Some(Err(format!(
                "The image has {width} by {height} pixels in {length} bytes. Make a copy of at most {MAX_PIXELS} pixels a side and {MAX_BYTES} bytes."
            )));
        }
        let mut bytes = Vec::new();
        reader.rewind().and_then(|()| reader.read_to_end(&mut bytes)).ok()?;
        let base64 = base64::prelude::BASE64_STANDARD.encode(bytes);
        history.attach(Self { media_type: media_type.to_owned(), base64 });
        Some(Ok(format!("The image follows. It has {width} by {height} pixels.")))
    }
}

/// `None` if the file is no picture that a model can look at.
pub(super) fn read(path: &str, context: &JobContext<'_>, history: &mut History) -> Option<Said> {
    let file = Some(context.absolute(&context.folder, path)).filter(|file| file.is_file())?;
    Image::attach(BufReader::new(std::fs::File::open(file).ok()?), history)
}
