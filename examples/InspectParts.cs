// Trains a classifier and applies it to files, from C# through Tarn's C API:
//
//   mcs InspectParts.cs && mono InspectParts.exe parts.toml RUN_FOLDER FILE...
//
// tarn.dll and the two libraries beside it, or libtarn.so, must be beside the program or on the search path.

using System;
using System.IO;
using System.Runtime.InteropServices;
using System.Text;

static class Tarn
{
    const UnmanagedType Utf8 = UnmanagedType.LPUTF8Str;

    [StructLayout(LayoutKind.Sequential)]
    public struct ModelInfo
    {
        public IntPtr Task, Shape, Rank, ClassNames, Classes;
        public long SampleRate;
    }

    // The first fields of tarn_prediction.
    [StructLayout(LayoutKind.Sequential)]
    public struct Prediction
    {
        public long Label;
        public IntPtr Values, ValueCount;
    }

    [DllImport("tarn")]
    public static extern int tarn_model_from_recipe([MarshalAs(Utf8)] string recipe, [MarshalAs(Utf8)] string config,
                                                    [MarshalAs(Utf8)] string folder, out IntPtr model);
    [DllImport("tarn")] public static extern int tarn_model_describe(IntPtr model, out ModelInfo info);
    [DllImport("tarn")] public static extern int tarn_model_predict(IntPtr model, IntPtr sample, out IntPtr prediction);
    [DllImport("tarn")]
    public static extern int tarn_sample_from_file([MarshalAs(Utf8)] string path, out IntPtr sample);
    [DllImport("tarn")] public static extern void tarn_prediction_free(IntPtr prediction);
    [DllImport("tarn")] public static extern void tarn_sample_free(IntPtr sample);
    [DllImport("tarn")] public static extern void tarn_model_free(IntPtr model);
    // Not as a string, whose memory the runtime would free.
    [DllImport("tarn")] static extern IntPtr tarn_last_error();

    public static void Check(int status)
    {
        if (status != 0) throw new InvalidOperationException(Text(tarn_last_error()));
    }

    // .NET Framework has no Marshal.PtrToStringUTF8.
    public static string Text(IntPtr utf8)
    {
        int length = 0;
        while (Marshal.ReadByte(utf8, length) != 0) ++length;
        var bytes = new byte[length];
        Marshal.Copy(utf8, bytes, 0, length);
        return Encoding.UTF8.GetString(bytes);
    }
}

static class InspectParts
{
    static void Inspect(IntPtr model, string file)
    {
        IntPtr sample = IntPtr.Zero, result = IntPtr.Zero;
        try
        {
            Tarn.ModelInfo info;
            Tarn.Check(Tarn.tarn_model_describe(model, out info));
            Tarn.Check(Tarn.tarn_sample_from_file(file, out sample));
            Tarn.Check(Tarn.tarn_model_predict(model, sample, out result));
            var found = Marshal.PtrToStructure<Tarn.Prediction>(result);
            if (found.Label < 0) throw new InvalidOperationException("this model gives no class");
            var probabilities = new float[(int)found.ValueCount];
            Marshal.Copy(found.Values, probabilities, 0, probabilities.Length);
            string name = Tarn.Text(Marshal.ReadIntPtr(info.ClassNames, (int)found.Label * IntPtr.Size));
            Console.WriteLine($"{file}\t{name}\t{probabilities[found.Label]:P0}");
        }
        finally
        {
            Tarn.tarn_prediction_free(result);
            Tarn.tarn_sample_free(sample);
        }
    }

    static int Main(string[] words)
    {
        if (words.Length < 3)
        {
            Console.Error.WriteLine("usage: InspectParts RECIPE RUN_FOLDER FILE...");
            return 2;
        }
        if (Console.IsOutputRedirected)
            Console.SetOut(new StreamWriter(Console.OpenStandardOutput()) { AutoFlush = true });
        else
            Console.OutputEncoding = Encoding.UTF8;
        IntPtr model = IntPtr.Zero;
        try
        {
            Tarn.Check(Tarn.tarn_model_from_recipe(words[0], null, words[1], out model));
            for (int i = 2; i < words.Length; ++i) Inspect(model, words[i]);
            return 0;
        }
        catch (InvalidOperationException error)
        {
            Console.Error.WriteLine(error.Message);
            return 1;
        }
        finally
        {
            Tarn.tarn_model_free(model);
        }
    }
}
